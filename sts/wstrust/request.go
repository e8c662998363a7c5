package wstrust

import (
	"io"
	"strings"
	"time"

	"hansa/sts/identity"
	"hansa/sts/once"
	"hansa/sts/pipeline"
	"hansa/sts/soap"
	"hansa/sts/xmldoc"
)

// A request asks for a bearer token.
type request struct {
	id, context    string // which the reply repeats
	user, password string
	hasPassword    bool
	realm          string
	format         pipeline.Format
}

var formats = map[string]pipeline.Format{
	"": pipeline.SAML1, xmldoc.SAML1: pipeline.SAML1, profile + "#SAMLV1.1": pipeline.SAML1,
	xmldoc.SAML2: pipeline.SAML2, profile + "#SAMLV2.0": pipeline.SAML2,
}

// read returns a request, or a refusal.
func (v Version) read(body io.Reader, now time.Time) (r request, err error) {
	header, asked, err := soap.V12.Read(body)
	if err != nil {
		return r, err
	}
	proof := xmldoc.Child(header, security, "Security")
	token := xmldoc.Child(proof, security, "UsernameToken")
	password := xmldoc.Child(token, security, "Password")
	target := xmldoc.Child(xmldoc.Child(asked, policy, "AppliesTo"), xmldoc.Addressing, "EndpointReference")
	r = request{
		id: xmldoc.Value(header, xmldoc.Addressing, "MessageID"), context: xmldoc.Attr(asked, "Context"),
		user: xmldoc.Value(token, security, "Username"), password: xmldoc.Text(password),
		hasPassword: password != nil && !strings.HasSuffix(xmldoc.Attr(password, "Type"), "#PasswordDigest"),
		realm:       xmldoc.Value(target, xmldoc.Addressing, "Address"),
	}
	var known bool
	r.format, known = formats[xmldoc.Value(asked, v.namespace, "TokenType")]
	keyType := xmldoc.Value(asked, v.namespace, "KeyType")
	switch {
	case !xmldoc.Is(asked, v.namespace, "RequestSecurityToken") || xmldoc.Value(asked, v.namespace, "RequestType") != v.namespace+"/Issue":
		return r, identity.Refuse("this address takes only an Issue request of %s", v.namespace)
	case !known || keyType != "" && keyType != V13.bearer && keyType != V2005.bearer:
		return r, identity.Refuse("only bearer tokens of SAML 1.1 and 2.0 are issued")
	case asked.SelectElement("ActAs") != nil || asked.SelectElement("OnBehalfOf") != nil:
		return r, identity.Refuse("a token cannot be had for someone else")
	}
	stamp := xmldoc.Child(proof, utility, "Timestamp")
	for bound, sign := range map[string]time.Duration{"Created": -1, "Expires": 1} {
		if text := xmldoc.Value(stamp, utility, bound); text != "" {
			if t, err := xmldoc.ParseTime(text); err != nil || t.Add(sign*once.Skew).Compare(now) == -int(sign) {
				return r, identity.Refuse("the message has %s %.40s, and the time here is %s", bound, text, xmldoc.Time(now))
			}
		}
	}
	return r, nil
}
