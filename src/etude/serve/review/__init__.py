"""The review page. `app` has the routes, and each page calls a use case and fills a template."""
