"""What a running kernel has in any language: blocks, buffers, queues, flags and masks."""
