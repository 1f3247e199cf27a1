"""One file per algorithm, written once against `backends/interface/`."""
