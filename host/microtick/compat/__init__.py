"""The API that microTVM's scripts call, as a thin layer over the pipeline and the RPC session."""
