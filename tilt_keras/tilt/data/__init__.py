"""Photo sets, and the pipeline that turns them into rotated samples."""
