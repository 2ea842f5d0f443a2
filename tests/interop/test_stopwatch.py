from goldendb.interop import stopwatch


def test_setup_comes_before_every_call(backend):
    calls = []
    timer = stopwatch.time_on_host if backend == "cpu" else stopwatch.time_on_gpu
    timer(lambda: calls.append("work"), lambda: calls.append("setup"))
    assert len(calls) >= 12
    assert calls == ["setup", "work"] * (len(calls) // 2)
