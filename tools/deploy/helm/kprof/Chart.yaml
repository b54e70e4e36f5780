apiVersion: v2
name: kprof
description: An always-on GPU kernel profiler
type: application
version: 0.2.0
appVersion: "0.2.0"
