from hypothesis import HealthCheck, settings

# The same examples in every run. To search further: pytest tests/properties --hypothesis-profile deep
_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=100, derandomize=True, **_COMMON)
settings.register_profile("deep", max_examples=5000, **_COMMON)
settings.load_profile("quick")
