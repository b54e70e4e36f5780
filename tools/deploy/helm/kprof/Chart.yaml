apiVersion: v2
name: kprof
description: An always-on GPU kernel profiler
type: application
version: 0.1.0
appVersion: "0.1.0"
