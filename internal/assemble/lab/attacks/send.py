"""Requests the URL that it is given."""

import urllib.request

urllib.request.urlopen(input())
