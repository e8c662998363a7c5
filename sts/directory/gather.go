package directory

import (
	"bufio"
	"net"
	"sync/atomic"
	"time"
)

// An answer that has taken so many reads is a long one, and the rest is read at this pace.
const (
	promptReads = 8
	gatherTime  = time.Millisecond
)

// A gatherer reads a long answer in a few large pieces. OpenLDAP sends each entry alone, and waking
// for each of 500 costs as much as signing the token.
type gatherer struct {
	net.Conn
	in    *bufio.Reader
	reads atomic.Int32 // since the last request
}

func newGatherer(conn net.Conn) *gatherer {
	return &gatherer{Conn: conn, in: bufio.NewReaderSize(conn, 16<<10)}
}

func (g *gatherer) Write(p []byte) (int, error) {
	g.reads.Store(0)
	return g.Conn.Write(p)
}

func (g *gatherer) Read(p []byte) (int, error) {
	if g.in.Buffered() == 0 && g.reads.Add(1) > promptReads {
		time.Sleep(gatherTime)
	}
	return g.in.Read(p)
}
