apiVersion: v2
name: infra
description: Takes the values of llm-d-infra. With no controller to make a proxy, its Service leads straight to the servers.
version: 0.1.0
