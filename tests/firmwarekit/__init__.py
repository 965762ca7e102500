"""Hand-written models and helpers for the tests of firmware, links and devices."""
