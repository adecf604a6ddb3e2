# shellcheck shell=bash
export ROUTER_CHART_VERSION=v0.9.9
