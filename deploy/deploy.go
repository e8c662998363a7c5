// Package deploy writes a cloud's side of its trust in Hansa, from a site's settings and agreements.
// It changes nothing in any cloud: an operator reads the files and applies them.
package deploy

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-jose/go-jose/v4"

	"hansa/adapters"
	"hansa/adapters/hdfs"
	"hansa/federation"
)

// scratchDays is how long scratch data lasts if no agent removes it. A paused job keeps its grant for seven.
const scratchDays = 14

// Issuer is Hansa as a cloud sees it.
type Issuer struct {
	URL    string // of the server
	Entity string // its name in SAML
	// Keys are those that sign the site's tokens, now or next, each with its certificate.
	Keys []jose.JSONWebKey
}

func (i Issuer) oidc() string { return i.URL + "/adfs" }

// A Kit is the files for one site, by name, and what to do with them.
type Kit struct {
	Files map[string][]byte
	Steps string
}

// For returns the kit for a site of a prepared configuration.
func For(c *federation.Config, site *federation.Site, issuer Issuer) (Kit, error) {
	switch {
	case site.Unfederated:
		return Kit{Steps: "Give the agent's machine a role or an application credential for the site's stores and scratch.\n" +
			"In its agent.yaml, set `unfederated: true` and list those under `stores`."}, nil
	case site.Cloud == federation.Directory:
		return Kit{Steps: "In the agent's settings, give each store's folder under `directories`."}, nil
	case site.Cloud == federation.Hadoop:
		properties, err := HadoopProperties(hdfs.Settings(issuer.Keys[0].Certificates[0].Raw, issuer.URL+"/"))
		return Kit{map[string][]byte{"core-site.xml": fmt.Appendf(nil, "<configuration>\n%s\n</configuration>\n", properties)}, HadoopSteps}, err
	case len(needsAt(c, site)) == 0:
		return Kit{}, errors.New("no agreement says who may use the site, so its cloud has nobody to trust")
	case site.Cloud == federation.AWS:
		return forAWS(c, site, issuer), nil
	case site.Cloud == federation.GCP:
		return forGoogle(c, site, issuer), nil
	case site.Cloud == federation.OpenStack:
		return forKeystone(c, site, issuer)
	}
	return Kit{Steps: "Set the cloud up to trust the tokens of " + issuer.URL + ". Hansa writes no files for its kind."}, nil
}

// A need is what the cloud must allow for one agreement.
type need struct {
	federation.Who
	role    string
	stores  []adapters.URL
	write   bool
	scratch bool
}

func needsAt(c *federation.Config, site *federation.Site) (needs []need) {
	for _, a := range c.Agreements {
		if a.Site != site.Name || site.Cloud == federation.AWS && a.Role == "" {
			continue
		}
		allows := func(verb string) bool { return slices.Contains(a.Allow, verb) }
		n := need{Who: a.Who, role: a.Role, write: allows(federation.Write)}
		if n.write || allows(federation.Read) {
			n.stores = c.StoresOf(a)
		}
		n.scratch = site.HasScratch() && c.NeedsScratch(a)
		needs = append(needs, n)
	}
	return needs
}

// whoOf returns the groups and the subjects in some needs.
func whoOf(needs []need) (groups, subjects []string) {
	for _, n := range needs {
		if n.Group != "" {
			groups = append(groups, n.Group)
		} else {
			subjects = append(subjects, n.Subject)
		}
	}
	return distinct(groups), distinct(subjects)
}

func distinct(words []string) []string { return slices.Compact(slices.Sorted(slices.Values(words))) }

type object = map[string]any

func toJSON(v any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(v); err != nil {
		panic(err) // only plain data and public keys come here
	}
	return out.Bytes()
}

// keySet leaves out the certificates, which Google refuses.
func (i Issuer) keySet() []byte {
	var set jose.JSONWebKeySet
	for _, key := range i.Keys {
		set.Keys = append(set.Keys, jose.JSONWebKey{Key: key.Key, KeyID: key.KeyID, Algorithm: key.Algorithm, Use: key.Use})
	}
	return toJSON(set)
}

// metadata names only the keys that sign SAML for the clouds. Google takes three at most.
func (i Issuer) metadata() []byte {
	var out bytes.Buffer
	text := func(before, value string) {
		out.WriteString(before)
		_ = xml.EscapeText(&out, []byte(value)) // into memory
	}
	text(`<EntityDescriptor xmlns="urn:oasis:names:tc:SAML:2.0:metadata" entityID="`, i.Entity)
	out.WriteString("\">\n  <IDPSSODescriptor protocolSupportEnumeration=\"urn:oasis:names:tc:SAML:2.0:protocol\">\n")
	for _, key := range i.Keys {
		text(`    <KeyDescriptor use="signing"><KeyInfo xmlns="http://www.w3.org/2000/09/xmldsig#"><X509Data><X509Certificate>`,
			base64.StdEncoding.EncodeToString(key.Certificates[0].Raw))
		out.WriteString("</X509Certificate></X509Data></KeyInfo></KeyDescriptor>\n")
	}
	text(`    <SingleSignOnService Binding="urn:oasis:names:tc:SAML:2.0:bindings:HTTP-Redirect" Location="`, i.URL+"/adfs/ls/")
	out.WriteString("\"/>\n  </IDPSSODescriptor>\n</EntityDescriptor>\n")
	return out.Bytes()
}

// HadoopSteps says what to do with HadoopProperties.
const HadoopSteps = "Put these properties in core-site.xml on every NameNode and ResourceManager, and restart them.\n" +
	"They guard the web ports only: RPC and the DataNodes need Kerberos or a closed network."

// HadoopProperties returns settings as the elements of a Hadoop configuration file.
func HadoopProperties(settings map[string]string) ([]byte, error) {
	type property struct {
		XMLName xml.Name `xml:"property"`
		Name    string   `xml:"name"`
		Value   string   `xml:"value"`
	}
	var properties []property
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		properties = append(properties, property{Name: name, Value: settings[name]})
	}
	return xml.MarshalIndent(properties, "", "  ")
}
