#!/usr/bin/env bash
# An ACP agent that needs no network. It notes its sandbox's interfaces, and submits with the ledger's tool.
set -eu
answer() {
  [[ $1 =~ \"id\":(\"[^\"]*\"|[0-9]+) ]]
  echo "{\"jsonrpc\": \"2.0\", \"id\": ${BASH_REMATCH[1]}, \"result\": $2}"
}

read -r hello
answer "$hello" '{"protocolVersion": 1}'
read -r new
answer "$new" '{"sessionId": "s1"}'
[[ $new =~ \"command\":\"([^\"]*)\",\"args\":\[([^]]*)\].*\"name\":\"([^\"]*)\",\"value\":\"([^\"]*)\" ]]
IFS=, read -ra arguments <<<"${BASH_REMATCH[2]//\"/}"
coproc env "${BASH_REMATCH[3]}=${BASH_REMATCH[4]}" "${BASH_REMATCH[1]}" "${arguments[@]}"
read -r prompt

grep -o '[a-z0-9]*:' /proc/net/dev >interfaces
echo '{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "sh", "version": "1"}}}' >&"${COPROC[1]}"
read -r <&"${COPROC[0]}"
echo '{"jsonrpc": "2.0", "method": "notifications/initialized"}' >&"${COPROC[1]}"
echo '{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "harness_submission_request", "arguments": {"summary": "Through the tool."}}}' >&"${COPROC[1]}"
read -r <&"${COPROC[0]}"
answer "$prompt" '{"stopReason": "cancelled"}'
