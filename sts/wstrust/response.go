package wstrust

import (
	"github.com/beevik/etree"

	"hansa/sts/pipeline"
	"hansa/sts/xmldoc"
)

const (
	utility  = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd"
	security = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd"
	policy   = "http://schemas.xmlsoap.org/ws/2004/09/policy"
	profile  = "http://docs.oasis-open.org/wss/oasis-wss-saml-token-profile-1.1"
)

// A Version is one of the two that clients speak.
type Version struct {
	Path, windowsPath         string
	namespace, prefix         string
	bearer                    string // the key type of a token with no proof key
	replyAction               string
	contract, operation       string
	securityPolicy, assertion string // its WS-SecurityPolicy, and its name there
}

// The versions.
var (
	V13 = Version{
		Path: "/adfs/services/trust/13/usernamemixed", windowsPath: "/adfs/services/trust/13/windowstransport",
		namespace: "http://docs.oasis-open.org/ws-sx/ws-trust/200512", prefix: "trust",
		bearer: "http://docs.oasis-open.org/ws-sx/ws-trust/200512/Bearer", replyAction: "/RSTRC/IssueFinal",
		contract: "IWSTrust13Async", operation: "Trust13IssueAsync",
		securityPolicy: "http://docs.oasis-open.org/ws-sx/ws-securitypolicy/200702", assertion: "Trust13",
	}
	V2005 = Version{
		Path: "/adfs/services/trust/2005/usernamemixed", windowsPath: "/adfs/services/trust/2005/windowstransport",
		namespace: "http://schemas.xmlsoap.org/ws/2005/02/trust", prefix: "t",
		bearer: "http://schemas.xmlsoap.org/ws/2005/05/identity/NoProofKey", replyAction: "/RSTR/Issue",
		contract: "IWSTrustFeb2005Async", operation: "TrustFeb2005IssueAsync",
		securityPolicy: "http://schemas.xmlsoap.org/ws/2005/07/securitypolicy", assertion: "Trust10",
	}
)

// Response returns the RequestSecurityTokenResponse that carries a token to a realm.
func (v Version) Response(realm, context string, format pipeline.Format, t pipeline.Tokens) *etree.Element {
	p := v.prefix + ":"
	response := xmldoc.New(p+"RequestSecurityTokenResponse", "xmlns:"+v.prefix, v.namespace, "Context", context)
	lifetime := xmldoc.Add(response, p+"Lifetime")
	xmldoc.Add(lifetime, "wsu:Created", "xmlns:wsu", utility).SetText(xmldoc.Time(t.Issued))
	xmldoc.Add(lifetime, "wsu:Expires", "xmlns:wsu", utility).SetText(xmldoc.Time(t.Issued.Add(t.Lifetime)))
	xmldoc.AddAddress(xmldoc.Add(response, "wsp:AppliesTo", "xmlns:wsp", policy), realm)
	xmldoc.Add(response, p+"RequestedSecurityToken").AddChild(t.Assertion)
	tokenType := xmldoc.SAML1
	if format == pipeline.SAML2 {
		tokenType = xmldoc.SAML2
	}
	xmldoc.Add(response, p+"TokenType").SetText(tokenType)
	xmldoc.Add(response, p+"RequestType").SetText(v.namespace + "/Issue")
	xmldoc.Add(response, p+"KeyType").SetText(v.bearer)
	return response
}
