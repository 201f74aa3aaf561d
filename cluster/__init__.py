"""Shard holders, in this process or on Ray, and the search that fans out to them."""
