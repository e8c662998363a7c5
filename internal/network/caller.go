package network

import (
	"net/http"
	"net/netip"
	"strings"
)

// Caller returns where a request came from. A declared proxy appends what it saw to X-Forwarded-For; the
// entries before that are the caller's own invention. If it appended nothing, the result is the proxy's address.
func Caller(r *http.Request, behindProxy bool) netip.Addr {
	if hops := r.Header.Values("X-Forwarded-For"); len(hops) > 0 && behindProxy {
		last := hops[len(hops)-1]
		return parseAddress(strings.TrimSpace(last[strings.LastIndex(last, ",")+1:]))
	}
	return parseAddress(r.RemoteAddr)
}

func parseAddress(text string) netip.Addr {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		addr = withPort.Addr()
	}
	return addr.Unmap().WithZone("")
}
