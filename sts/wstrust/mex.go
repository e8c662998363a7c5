package wstrust

import (
	"net/http"

	"github.com/beevik/etree"

	"hansa/sts/soap"
	"hansa/sts/xmldoc"
)

// MexPath is where the endpoints are described.
const MexPath = "/adfs/services/trust/mex"

const wsdl = "http://schemas.xmlsoap.org/wsdl/"

// describe answers a plain GET with the WSDL, and WCF's POST with the same in an envelope.
func (s *Server) describe(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Content-Type", "text/xml; charset=utf-8")
		_, _ = w.Write(xmldoc.Bytes(s.definitions(r)))
		return
	}
	header, _, _ := soap.V12.Read(r.Body) // whatever is asked, there is one answer
	reply := xmldoc.New("Metadata", "xmlns", "http://schemas.xmlsoap.org/ws/2004/09/mex")
	xmldoc.Add(reply, "MetadataSection", "Dialect", wsdl, "Identifier", service).AddChild(s.definitions(r))
	soap.V12.Write(w, http.StatusOK, reply,
		addressed("http://schemas.xmlsoap.org/ws/2004/09/transfer/GetResponse", xmldoc.Value(header, xmldoc.Addressing, "MessageID"))...)
}

const service = "http://schemas.microsoft.com/ws/2008/06/identity/securitytokenservice"

func (s *Server) definitions(r *http.Request) *etree.Element {
	root := xmldoc.New("wsdl:definitions", "name", "SecurityTokenService", "targetNamespace", service,
		"xmlns:wsdl", wsdl, "xmlns:tns", service, "xmlns:soap12", wsdl+"soap12/", "xmlns:wsp", policy, "xmlns:wsu", utility,
		"xmlns:wsa10", xmldoc.Addressing, "xmlns:wsaw", "http://www.w3.org/2006/05/addressing/wsdl", "xmlns:xs", "http://www.w3.org/2001/XMLSchema",
		"xmlns:t", V2005.namespace, "xmlns:trust", V13.namespace)
	ports := xmldoc.New("wsdl:service", "name", "SecurityTokenService")
	types := xmldoc.New("wsdl:types")
	var messages, contracts, bindings []*etree.Element
	for _, v := range []Version{V2005, V13} {
		contract := xmldoc.New("wsdl:portType", "name", v.contract)
		binding := xmldoc.New("wsdl:binding", "type", "tns:"+v.contract)
		xmldoc.Add(binding, "soap12:binding", "transport", "http://schemas.xmlsoap.org/soap/http")
		abstract, bound := xmldoc.Add(contract, "wsdl:operation", "name", v.operation), xmldoc.Add(binding, "wsdl:operation", "name", v.operation)
		xmldoc.Add(bound, "soap12:operation", "soapAction", v.namespace+"/RST/Issue", "style", "document")
		schema := xmldoc.Add(types, "xs:schema", "targetNamespace", v.namespace, "elementFormDefault", "qualified")
		reply := map[Version]string{V2005: "RequestSecurityTokenResponse", V13: "RequestSecurityTokenResponseCollection"}[v]
		for _, way := range [][3]string{{"input", "RequestSecurityToken", "/RST/Issue"}, {"output", reply, v.replyAction}} {
			xmldoc.Add(schema, "xs:element", "name", way[1])
			message := xmldoc.New("wsdl:message", "name", v.contract+"_"+way[0])
			xmldoc.Add(message, "wsdl:part", "name", way[0], "element", v.prefix+":"+way[1])
			messages = append(messages, message)
			xmldoc.Add(abstract, "wsdl:"+way[0], "wsaw:Action", v.namespace+way[2], "message", "tns:"+v.contract+"_"+way[0])
			xmldoc.Add(xmldoc.Add(bound, "wsdl:"+way[0]), "soap12:body", "use", "literal")
		}
		contracts = append(contracts, contract)
		for _, way := range []struct {
			open       bool
			name, path string
		}{{s.takesPasswords(r), "UserNameWSTrustBinding_" + v.contract, v.Path}, {s.takesTickets(r), "CustomBinding_" + v.contract, v.windowsPath}} {
			if !way.open {
				continue
			}
			root.AddChild(v.policy(way.name+"_policy", way.path == v.windowsPath))
			named := binding.Copy()
			named.CreateAttr("name", way.name)
			named.InsertChildAt(0, xmldoc.New("wsp:PolicyReference", "URI", "#"+way.name+"_policy"))
			bindings = append(bindings, named)

			port := xmldoc.Add(ports, "wsdl:port", "name", way.name, "binding", "tns:"+way.name)
			xmldoc.Add(port, "soap12:address", "location", s.URL+way.path)
			nest(port, "wsa10:EndpointReference", "wsa10:Address").SetText(s.URL + way.path)
		}
	}
	for _, section := range [][]*etree.Element{{types}, messages, contracts, bindings, {ports}} {
		for _, e := range section {
			root.AddChild(e)
		}
	}
	return root
}

// policy says: over HTTPS, a Kerberos ticket or else a user name and password.
func (v Version) policy(id string, byTicket bool) *etree.Element {
	root := xmldoc.New("wsp:Policy", "wsu:Id", id, "xmlns:sp", v.securityPolicy)
	all := nest(root, "wsp:ExactlyOne", "wsp:All")
	transport := nest(all, "sp:TransportBinding", "wsp:Policy")
	https := nest(transport, "sp:TransportToken", "wsp:Policy", "sp:HttpsToken")
	nest(transport, "sp:AlgorithmSuite", "wsp:Policy", "sp:Basic256")
	nest(transport, "sp:Layout", "wsp:Policy", "sp:Strict")
	nest(transport, "sp:IncludeTimestamp")
	supporting := "sp:SignedEncryptedSupportingTokens"
	if v == V2005 {
		supporting = "sp:SignedSupportingTokens"
		https.CreateAttr("RequireClientCertificate", "false")
	}
	if byTicket {
		all.InsertChildAt(0, xmldoc.New("http:NegotiateAuthentication", "xmlns:http", "http://schemas.microsoft.com/ws/06/2004/policy/http"))
	} else {
		token := xmldoc.Add(nest(all, supporting, "wsp:Policy"), "sp:UsernameToken", "sp:IncludeToken", v.securityPolicy+"/IncludeToken/AlwaysToRecipient")
		nest(token, "wsp:Policy", "sp:WssUsernameToken10")
	}
	nest(all, "sp:Wss11", "wsp:Policy")
	nest(all, "sp:"+v.assertion, "wsp:Policy", "sp:MustSupportIssuedTokens")
	nest(all, "wsaw:UsingAddressing")
	return root
}

// nest adds elements, each within the last, and returns the innermost.
func nest(e *etree.Element, tags ...string) *etree.Element {
	for _, tag := range tags {
		e = xmldoc.Add(e, tag)
	}
	return e
}
