package network

import (
	"crypto/tls"
	"log/slog"
	"sync"
	"time"
)

// rereadEvery bounds how long a renewed certificate goes unnoticed.
const rereadEvery = time.Second

// certificateFiles serves the last good pair that its files held.
type certificateFiles struct {
	TLS
	log *slog.Logger

	mu          sync.Mutex
	certificate *tls.Certificate
	read        time.Time
	complaint   string
}

func (f *certificateFiles) load() error {
	f.read = time.Now()
	pair, err := tls.LoadX509KeyPair(f.Cert, f.Key)
	if err == nil {
		f.certificate, f.complaint = &pair, ""
	}
	return err
}

func (f *certificateFiles) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.read) >= rereadEvery {
		if err := f.load(); err != nil && err.Error() != f.complaint {
			f.complaint = err.Error()
			f.log.Error("the changed certificate is wrong; keeping the last good one", "error", err)
		}
	}
	return f.certificate, nil
}
