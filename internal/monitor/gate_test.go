package monitor

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

func TestGateShedsWhatItCannotTake(t *testing.T) {
	entered, leave := make(chan bool), make(chan bool)
	handler := (&Gate{Service: "test", Most: 10, Bytes: 8 << 20, Body: 1 << 20, Log: slog.New(slog.DiscardHandler)}).Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		entered <- true
		<-leave
	}))
	var inside sync.WaitGroup
	admits := func(size int64) bool {
		request, answer := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
		request.ContentLength = size
		refused := make(chan bool, 1)
		inside.Go(func() { handler.ServeHTTP(answer, request); refused <- true })
		select {
		case <-entered:
			return true
		case <-refused:
			if answer.Code != http.StatusServiceUnavailable || answer.Header().Get("Retry-After") == "" {
				t.Errorf("the refusal is %d %v", answer.Code, answer.Header())
			}
			return false
		}
	}
	for range 2 { // all the room comes back
		for i, c := range []struct {
			size  int64
			times int
			want  bool
		}{{1 << 20, 7, true}, {-1, 1, true}, {1 << 20, 1, false}, {100, 2, true}, {0, 1, false}} {
			for range c.times {
				if admits(c.size) != c.want {
					t.Fatalf("case %d: admitted is not %v", i, c.want)
				}
			}
		}
		for range 10 {
			leave <- true
		}
		inside.Wait()
	}
}

func TestLogNamesTheRequest(t *testing.T) {
	var written strings.Builder
	log := Logging{JSON: true}.To(&written).With("site", "a")
	handler := (&Gate{Service: "test", Most: 1, Log: log}).Guard(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { log.InfoContext(r.Context(), "seen") }))
	for given, kept := range map[string]bool{"balancer-7": true, "": false, `x" admin="true`: false, strings.Repeat("a", 65): false} {
		request, answer := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		request.Header.Set(RequestHeader, given)
		handler.ServeHTTP(answer, request)
		if id := answer.Header().Get(RequestHeader); id == "" || (id == given) != kept || !strings.Contains(written.String(), `"request":"`+id+`"`) {
			t.Errorf("%q became %q in %s", given, id, &written)
		}
	}
}
