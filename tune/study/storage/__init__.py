"""Persistence of studies: database access, schemas and locks."""
