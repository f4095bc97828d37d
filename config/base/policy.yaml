# Any organization or repository on github.com. webhooks/policies has stricter examples.
githubUrls: [https://github.com]
