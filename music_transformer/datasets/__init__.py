"""From files to batches: sources list pieces, a corpus stores their notes, batches augment them."""
