"""What every layer uses: settings, errors, logging, the machine's limits and the process pool."""
