#!/bin/bash
# Becomes a hosted server, once the agent has set its limits and says so with a line.
read -r _ && exec "$@"
