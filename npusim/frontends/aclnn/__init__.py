"""aclnnCast."""
