package saml

import (
	"bytes"
	"context"
	"encoding/base64"
	"net/http"

	"github.com/beevik/etree"
	"github.com/klauspost/compress/flate"

	"hansa/sts/keys"
	"hansa/sts/metadata"
	"hansa/sts/pages"
	"hansa/sts/pipeline"
	"hansa/sts/trust"
	"hansa/sts/xmldoc"
)

func (s *Server) sign(ctx context.Context, party trust.Party, e *etree.Element) error {
	key, err := s.Pipeline.Key(ctx, party, pipeline.SAML2)
	if err != nil {
		return err
	}
	return xmldoc.Sign(e, xmldoc.Attr(e, "ID"), 1, key)
}

// send signs a logout message, and has the browser carry it to its Destination.
func (s *Server) send(w http.ResponseWriter, r *http.Request, party trust.Party, binding, name string, e *etree.Element, state string) error {
	key, err := s.Pipeline.Key(r.Context(), party, pipeline.SAML2)
	if err != nil {
		return err
	}
	return Send(w, r, key, binding, name, e, state)
}

// Send has the browser carry a message to its Destination, signed unless key is nil. If it fails, it has written nothing.
func Send(w http.ResponseWriter, r *http.Request, key *keys.Key, binding, name string, e *etree.Element, state string) (err error) {
	to := xmldoc.Attr(e, "Destination")
	if binding == metadata.Post {
		if key != nil {
			err = xmldoc.Sign(e, xmldoc.Attr(e, "ID"), 1, key)
		}
		if err == nil {
			post(w, to, name, e, state)
		}
		return err
	}
	var packed bytes.Buffer
	err = flate.StatelessDeflate(&packed, xmldoc.Bytes(e), true, nil)
	fields := []string{name, base64.StdEncoding.EncodeToString(packed.Bytes()), "RelayState", state}
	if key != nil && err == nil {
		var signature string
		fields = append(fields, "SigAlg", xmldoc.RSASHA256)
		signature, err = xmldoc.SignBytes([]byte(pages.Query(fields...)), key)
		fields = append(fields, "Signature", signature)
	}
	if err == nil {
		http.Redirect(w, r, pages.WithQuery(to, fields...), http.StatusSeeOther)
	}
	return err
}

func post(w http.ResponseWriter, to, name string, e *etree.Element, state string) {
	xmldoc.WithBytes(e, func(text []byte) { pages.PostEncoded(w, to, name, text, "RelayState", state) })
}
