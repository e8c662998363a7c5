package fleet

import (
	"io"
	"net"
	"sync"
)

// A Link carries connections from a port of loopback to a server, and can fail as a network does.
type Link struct {
	net.Listener
	stalled sync.RWMutex
	open    sync.Map
}

func newLink(network, address string) (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &Link{Listener: listener}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial(network, address)
			if err != nil {
				_ = near.Close()
				continue
			}
			l.open.Store(near, true)
			go l.carry(near, far)
			go l.carry(far, near)
		}
	}()
	return l, nil
}

func (l *Link) carry(to, from net.Conn) {
	_, _ = io.Copy(stallable{to, &l.stalled}, struct{ io.Reader }{from})
	l.open.Delete(to)
	_, _ = to.Close(), from.Close()
}

type stallable struct {
	to      io.Writer
	stalled *sync.RWMutex
}

func (s stallable) Write(p []byte) (int, error) {
	s.stalled.RLock()
	s.stalled.RUnlock() //nolint:staticcheck // It only waits.
	return s.to.Write(p)
}

// Cut lets nothing pass until mend is called, which drops the connections and what was on its way.
func (l *Link) Cut() (mend func()) {
	l.stalled.Lock()
	return func() {
		for conn := range l.open.Range {
			_ = conn.(net.Conn).Close()
		}
		l.stalled.Unlock()
	}
}
