"""Serial steps that every backend shares, compiled with Numba. Drivers import these modules lazily."""
