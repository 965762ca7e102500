"""What the compiler's tests share: a TFLite writer, the oracle, and a way to run generated C."""
