apiVersion: v2
name: cofferdam
description: An MCP server that runs code, fetches pages and reads files in disposable microVMs
type: application
version: 0.1.0
# User namespaces for pods, which the gvisor driver needs, are on by default from here.
kubeVersion: ">=1.33.0-0"
