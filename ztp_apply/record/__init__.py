"""The record of how far the payload has got, which a retry reads so that it never goes back."""
