#!/bin/sh
# An MCP server on stdio. It notes its starts and calls in the file that $LOG names.
note() { echo "$1" >> "${LOG:-/dev/null}"; }
answer() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
say() { answer "\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
tool() { printf '{"name":"%s","description":"A test tool.","inputSchema":{"type":"object"%s}%s}' "$1" "$2" "$3"; }

note start
echo "A banner, which is not JSON"
while read -r line; do
    id=$(echo "$line" | sed -n 's/^{"jsonrpc":"2.0","id":\([0-9]*\).*/\1/p')
    case $line in
    *'"method":"initialize"'*)
        answer '"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"t","version":"1"}}' ;;
    *'"cursor":"more"'*)
        answer "\"result\":{\"tools\":[$(tool die),$(tool docs.create),$(tool touch),$(tool odd ',"required":1')]}" ;;
    *'"method":"tools/list"'*)
        hint=',"annotations":{"readOnlyHint":true}'
        answer "\"result\":{\"nextCursor\":\"more\",\"tools\":[$(tool look '' "$hint"),$(tool hang '' "$hint"),$(tool "${EXTRA:-extra}")]}" ;;
    *'"name":"look"'*) say "in $PWD with ${WORD:-no word} and ${LONGHAUL_ADMIN_TOKEN:-no token}" ;;
    *'"name":"docs.create"'*) say created ;;
    *'"name":"touch"'*) echo touched >> touched.txt && say touched ;;
    *'"name":"quit"'*) say bye && exec >&- && note gone && exit ;;
    *'"name":"die"'*) exit 1 ;;
    *'"name":"hang"'*)
        note hang
        if [ ! -e "$LOG.calm" ]; then while read -r _; do :; done; fi
        say calm ;;
    *'"method":"tools/call"'*) answer '"error":{"code":-32602,"message":"not today"}' ;;
    esac
done
