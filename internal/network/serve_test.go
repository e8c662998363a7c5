package network_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"hansa/internal/network"
	"hansa/test/lab"
)

var quiet = slog.New(slog.DiscardHandler)

func start(t *testing.T, l network.Listening, handler http.HandlerFunc) (address string, stop func() error) {
	t.Helper()
	l.Listen = "127.0.0.1:0"
	listener, err := l.Open(t.Context(), quiet)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- network.Serve(ctx, listener, handler, quiet) }()
	return listener.Addr().String(), func() error { cancel(); return <-served }
}

func post(ca, url string) (string, error) {
	hc, err := network.Loopback(ca)
	if err != nil {
		return "", err
	}
	resp, err := hc.Post(url, "text/plain", strings.NewReader("hello"))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func TestStoppingAnswersThoseUnderWay(t *testing.T) {
	arrived := make(chan bool)
	address, stop := start(t, network.Listening{}, func(w http.ResponseWriter, r *http.Request) {
		close(arrived)
		if <-network.Closing(r.Context()); r.Context().Err() == nil {
			_, _ = io.Copy(w, r.Body)
		}
	})
	stopped := make(chan error)
	go func() { <-arrived; stopped <- stop() }()
	if got, err := post("", "http://"+address); errors.Join(err, <-stopped) != nil || got != "hello" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCertificateIsReloaded(t *testing.T) {
	cert, key, err := lab.WriteCertificate(t.TempDir())
	nextCert, nextKey, nextErr := lab.WriteCertificate(t.TempDir())
	old, next := cert+".old", nextCert+".copy"
	if err := errors.Join(err, nextErr, os.Link(cert, old), os.Link(nextCert, next)); err != nil {
		t.Fatal(err)
	}
	address, _ := start(t, network.Listening{TLS: network.TLS{Cert: cert, Key: key}}, func(http.ResponseWriter, *http.Request) {})
	// With only the certificate replaced the pair is wrong, and the old one stays.
	for _, step := range [][3]string{{nextCert, cert, old}, {nextKey, key, next}} {
		err := os.Rename(step[0], step[1])
		time.Sleep(1100 * time.Millisecond)
		if _, failed := post(step[2], "https://"+address); errors.Join(err, failed) != nil {
			t.Errorf("after %s: %v", step[1], errors.Join(err, failed))
		}
	}
}
