"""The benchmark models' figures beside the peer's. docs/performance.md has the method."""
