// A failed assertion is a fault of the kernel. As the standard asks, NDEBUG is read at each inclusion.
#undef assert
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) ((__VA_ARGS__) ? (void)0 : ::goldendb_assertion_failed(#__VA_ARGS__, goldendb_site))
#endif
