"""Questions that take more than one launch, or none."""
