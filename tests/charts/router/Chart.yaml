apiVersion: v2
name: router
description: Takes the values of the router charts. Its picker only idles, and its Service leads straight to the decode servers.
version: 0.1.0
