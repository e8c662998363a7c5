package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// paceCollector lets a small heap grow by 16 MiB between collections. At Go's usual pace a busy
// server with little to remember spends a fiftieth of its time collecting.
func paceCollector(ctx context.Context) {
	debug.FreeOSMemory() // what starting up has left
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for tick, pace := time.Tick(time.Second), 0; os.Getenv("GOGC") == ""; {
		metrics.Read(live)
		if now := max(100, int(100*(16<<20)/max(live[0].Value.Uint64(), 4<<20))); now != pace {
			pace = now
			debug.SetGCPercent(pace)
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}
