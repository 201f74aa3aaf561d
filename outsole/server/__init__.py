"""`outsole serve`: the HTTP API and the examiner's page."""
