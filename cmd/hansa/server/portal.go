package server

import (
	"context"
	"net/http"

	"hansa/federation/portal"
	"hansa/internal/monitor"
	"hansa/internal/signin"
	"hansa/sts"
)

// portalClient is the portal as the token service knows it, less its key, which is the broker's.
func (s *Settings) portalClient() sts.Client {
	return sts.Client{ID: signin.PortalClient, Name: "the Hansa portal", RedirectURIs: []string{s.URL + portal.CallbackPath}, FrontLogout: s.URL + portal.SignedOutPath}
}

func (s *Server) addPortal(ctx context.Context) error {
	p := &portal.Portal{
		URL: s.Settings.URL, BehindProxy: s.Settings.BehindProxy, DB: s.brokerDB, Box: s.box, API: s.broker, Tokens: s.broker.Service(signin.PortalClient), Log: s.Log,
	}
	s.mux.Handle(portal.Path, (&monitor.Gate{Service: "portal", Most: 256, Bytes: 512 << 20, Body: 64 << 20, Log: s.Log}).Guard(p.Handler()))
	s.mux.Handle("GET /{$}", http.RedirectHandler(portal.Path, http.StatusSeeOther))
	return portal.Migrate(ctx, s.brokerDB)
}
