apiVersion: v2
name: dev
description: For kind only. A git server for the working tree, the demo API and the mail sink.
version: 0.1.0
