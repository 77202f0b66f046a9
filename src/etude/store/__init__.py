"""The library's database: a `Store` with one repository for each subject, and no policy.

`database.py` has the `Store`, and `transaction.py` lists its repositories. Each repository has a
module of its name, with the plain types that it returns. Only this package imports SQLAlchemy.
"""
