"""What the tests of RPC and of microTVM's archives share."""
