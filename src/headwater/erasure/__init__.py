"""`headwater erase`: removes a person's rows from all that Headwater keeps, and keeps them out."""
