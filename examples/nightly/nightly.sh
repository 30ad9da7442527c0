#!/usr/bin/env -S agentmem job nightly -- bash
# Prices every product in products.txt, writes a report, and mails it exactly once.
# Kill it whenever you like, and start it again. To try it, in an empty folder:
#
#   python3 examples/nightly/shop.py &
#   seq -f 'product-%g' 2000 > products.txt
#   examples/nightly/nightly.sh
#
# `agentmem tree --session nightly --watch` shows it at work. The morning after,
# `agentmem sessions --problems` says whether it needs you, and `agentmem logs` says why.
set -euo pipefail
eval "$(agentmem shell)"
shop=${SHOP:-http://127.0.0.1:8000}

# A run that is resumed after midnight must still be the same day's.
choose_day() {
  day=$(date +%F)
}

write_report() {
  awk -v day="$day" '{ sum += $2 } END { print day ": " NR " products, worth " sum }' \
    prices.txt > report.txt
}

mail_report() {
  curl -fsS -m 30 -H "Idempotency-Key: $AGENTMEM_KEY" --data-binary @report.txt "$shop/mail"
}

step day --sets day -- choose_day

# Asking for a price changes nothing, so an item that was cut off may simply run again.
agentmem each price --idempotent --jobs 8 --rate 500/s --retries 3 --retry-delay 0.1 \
  --max-failures 50 -- curl -fsS -m 10 "$shop/price/{}" < products.txt > prices.txt

step report --idempotent --input-file prices.txt --output-file report.txt -- write_report

# Not idempotent: if the report changes after it was mailed, a person decides.
step mail --input-file report.txt -- mail_report
