package directory

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-ldap/ldap/v3"

	"hansa/internal/network"
	"hansa/sts/identity"
	"hansa/sts/trail"
)

const (
	maxConnections = 16
	// maxIdle is less than firewalls commonly take to forget a connection.
	maxIdle = 2 * time.Minute
	// A server that failed is left alone for restTime, and then comes last until avoidTime is over.
	restTime  = 2 * time.Second
	avoidTime = time.Minute
)

// A purpose keeps the connections on which people's passwords are tried apart from those that read.
type purpose int

const (
	reading purpose = iota
	binding
)

type server struct {
	url     string
	idle    [2]chan *connection // by purpose
	failure atomic.Pointer[failure]
}

type failure struct {
	error
	at time.Time
}

func (s *server) failedWithin(d time.Duration) bool {
	f := s.failure.Load()
	return f != nil && time.Since(f.at) < d
}

type connection struct {
	*ldap.Conn
	raw  net.Conn
	wire *wire
	used time.Time
}

func (c *connection) search(request *ldap.SearchRequest) ([]*ldap.Entry, []ldap.Control, error) {
	result, err := c.Search(request)
	return c.wire.take(), cmp.Or(result, new(ldap.SearchResult)).Controls, err
}

// drop does not wait for a server that may never answer.
func (c *connection) drop() {
	_ = c.raw.Close()
	_ = c.Close()
}

// do runs a request on the first server that answers. An error from the server's own mouth is returned
// as it is, and any other as identity.Unavailable.
func (d *Directory) do(ctx context.Context, use purpose, request func(*connection) error) error {
	var avoided, order []*server
	for _, s := range d.servers {
		if s.failedWithin(avoidTime) {
			avoided = append(avoided, s)
		} else {
			order = append(order, s)
		}
	}
	patience, cancel := context.WithTimeout(ctx, d.Timeout) // for a turn, when the servers are slow
	defer cancel()
	return d.gate.Do(patience, trail.OriginOf(ctx).Place, func() error {
		var failures []error
		for _, s := range slices.Concat(order, avoided) {
			if !s.failedWithin(restTime) {
				if f := s.failure.Load(); f != nil && s.failedWithin(avoidTime) { // one caller waits to see whether it is back
					s.failure.Store(&failure{f.error, time.Now().Add(d.Timeout)})
				}
				answered, err := d.try(ctx, s, use, request)
				if answered {
					s.failure.Store(nil)
					return err
				} else if ctx.Err() != nil {
					return d.fault(errors.Join(ctx.Err(), err))
				}
				s.failure.Store(&failure{fmt.Errorf("%s: %w", s.url, err), time.Now()})
			}
			if f := s.failure.Load(); f != nil {
				failures = append(failures, f.error)
			}
		}
		return identity.Unavailable{Reason: "The directory " + d.Title + " cannot be reached", Cause: errors.Join(failures...)}
	})
}

// fault is for a directory that answers, but not as it should.
func (d *Directory) fault(err error) error {
	if err == nil || errors.As(err, new(identity.Unavailable)) {
		return err
	}
	return identity.Unavailable{Reason: "The directory " + d.Title + " did not give a full answer", Cause: err}
}

func (d *Directory) try(ctx context.Context, s *server, use purpose, request func(*connection) error) (answered bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	for {
		conn, kept := s.takeIdle(use), true
		if conn == nil {
			if conn, err = d.connect(ctx, s.url, use); err != nil {
				return false, errors.Join(err, ctx.Err())
			}
			kept = false
		}
		stop := context.AfterFunc(ctx, func() { _ = conn.raw.Close() })
		err = request(conn)
		if answered = isAnswer(err); stop() && answered && !d.closed.Load() {
			conn.used = time.Now()
			select {
			case s.idle[use] <- conn:
				return true, err
			default:
			}
		}
		conn.drop()
		if answered {
			return true, err
		} else if !kept || ctx.Err() != nil { // one that was kept may simply have been closed since
			return false, errors.Join(err, ctx.Err())
		}
	}
}

func isAnswer(err error) bool {
	code, ok := errors.AsType[*ldap.Error](err)
	return err == nil || ok && !slices.Contains([]uint16{ldap.ErrorNetwork, ldap.LDAPResultBusy, ldap.LDAPResultUnavailable}, code.ResultCode)
}

func isAbsent(err error) bool {
	return ldap.IsErrorAnyOf(err, ldap.LDAPResultNoSuchObject, ldap.LDAPResultInsufficientAccessRights)
}

func (s *server) takeIdle(use purpose) *connection {
	for {
		select {
		case conn := <-s.idle[use]:
			if !conn.IsClosing() && time.Since(conn.used) < maxIdle {
				return conn
			}
			conn.drop()
		default:
			return nil
		}
	}
}

// connect never sends a password in the clear, except to this machine.
func (d *Directory) connect(ctx context.Context, address string, use purpose) (*connection, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	secure := u.Scheme == "ldaps"
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[bool]string{true: "636", false: "389"}[secure])))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	var stream net.Conn = newGatherer(raw)
	if secure || d.StartTLS || !network.IsLoopback(u.Hostname()) {
		settings := cmp.Or(d.TLS, new(tls.Config)).Clone()
		if settings.ServerName = u.Hostname(); !secure {
			err = startTLS(raw)
		}
		client := tls.Client(stream, settings)
		if stream = client; err == nil {
			err = client.HandshakeContext(ctx)
		}
		if err != nil {
			return nil, errors.Join(err, raw.Close())
		}
	}
	conn := &connection{raw: raw, wire: newWire(stream)}
	_, encrypted := stream.(*tls.Conn)
	conn.Conn = ldap.NewConn(conn.wire, encrypted)
	if conn.Start(); use == reading && d.BindDN != "" {
		if err := conn.Bind(d.BindDN, d.Password); err != nil {
			conn.drop()
			return nil, fmt.Errorf("bind as %s: %w", d.BindDN, err)
		}
	}
	return conn, nil
}

// Close lets go of the connections.
func (d *Directory) Close() error {
	d.closed.Store(true)
	for _, s := range d.servers {
		for _, use := range []purpose{reading, binding} {
			for conn := s.takeIdle(use); conn != nil; conn = s.takeIdle(use) {
				conn.drop()
			}
		}
	}
	return nil
}
