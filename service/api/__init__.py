"""What all routes share: the token check, error bodies, paging and dependencies."""
