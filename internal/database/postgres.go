package database

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"net"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// patience is how long PostgreSQL may take over a statement, and how long it keeps the locks of a
// node that has frozen in a transaction.
var patience = map[string]string{"statement_timeout": "60s", "idle_in_transaction_session_timeout": "10s"}

func openPostgres(source string) (*DB, error) {
	settings, err := pgx.ParseConfig(source)
	if err != nil {
		return nil, err
	}
	for name, value := range patience {
		settings.RuntimeParams[name] = cmp.Or(settings.RuntimeParams[name], value)
	}
	settings.ConnectTimeout = cmp.Or(settings.ConnectTimeout, 10*time.Second)
	// Probes find a server that has gone without a word.
	settings.DialFunc = (&net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 5 * time.Second, Count: 3}}).DialContext
	pool := sql.OpenDB(connector{stdlib.GetConnector(*settings)})
	pool.SetMaxOpenConns(16)
	pool.SetMaxIdleConns(16)
	return &DB{writer: pool, reader: pool, postgres: true, settings: settings}, nil
}

// connector makes connections that say when they are broken. pgx closes one whose caller hangs up,
// and database/sql would pass it on to whoever waits, who gives up after the third.
type connector struct{ driver.Connector }

type connection struct{ *stdlib.Conn }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return connection{conn.(*stdlib.Conn)}, nil
}

func (c connection) IsValid() bool { return !c.Conn.Conn().IsClosed() }
