apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: no-public-buckets
  labels:
    stepwell.dev/tier: baseline
    stepwell.dev/category: security
  annotations:
    policies.kyverno.io/title: No public buckets
    policies.kyverno.io/severity: critical
    policies.kyverno.io/description: >-
      Covers S3, Azure Storage and Google Cloud Storage: public ACLs, grants and bucket policies, and the switches
      that permit them.
spec:
  validationActions: [Deny]
  evaluation: {mode: JSON, admission: {enabled: false}, background: {enabled: false}}
  # Kyverno's webhook demands a resource rule even in JSON mode. This one matches nothing in a cluster.
  matchConstraints:
    resourceRules: [{apiGroups: [stepwell.dev], apiVersions: ["*"], operations: [CREATE], resources: [plans]}]
  variables:
    # Tune: the condition keys that make a grant to "*" private.
    - name: narrowingKeys
      expression: >-
        'aws:Source(Arn|Vpce?|Owner|Account|OrgID|OrgPaths|Ip)|aws:Principal(Arn|Account|OrgID|OrgPaths)|aws:userid'
        + '|s3:DataAccessPoint(Arn|Account)'
    - name: written
      expression: >-
        object.?resource_changes.orValue([])
          .filter(r, r.mode == 'managed' && ('create' in r.change.actions || 'update' in r.change.actions))
    - name: kept
      expression: object.?resource_changes.orValue([]).filter(r, r.mode == 'managed' && r.change.after != null)
    # Kyverno 1.17 has no JSON parser in this mode, so patterns take a document apart. `flat` is one string, or one
    # character that is no brace. A statement nests braces at most three deep, in its Condition.
    - name: flat
      expression: >-
        r'(?:[^{}"]|"(?:[^"\\]|\\.)*")'
    - name: statement
      expression: >-
        r'"(?:[^"\\]|\\.)*"|\{(?:_|\{(?:_|\{_*\})*\})*\}'.replace('_', variables.flat)
    - name: everyone
      expression: >-
        r'"NotPrincipal"\s*:|"Principal"\s*:\s*("\*"|\{_*"\*")'.replace('_', variables.flat)
    - name: narrowed
      expression: >-
        r'(?i)"(ForAnyValue:)?(StringEquals|StringEqualsIgnoreCase|StringLike|ArnEquals|ArnLike|IpAddress)"\s*:\s*\{'
        + variables.flat + '*"(' + variables.narrowingKeys + r')"\s*:\s*\[?\s*"[^*]'
    - name: publicAcls
      expression: >-
        ['public-read', 'public-read-write', 'authenticated-read', 'publicRead', 'publicReadWrite', 'authenticatedRead']
    - name: publicGrantee
      expression: >-
        r'(?i)(^|[/:"])(all|allAuthenticated|authenticated)Users($|")'
    # A plan omits an unknown attribute, so each orValue here supplies the public value.
    - name: switches
      expression: >-
        variables.written.filter(r, cel.bind(a, r.change.after,
          r.type in ['aws_s3_bucket_public_access_block', 'aws_s3_account_public_access_block']
            ? ['block_public_acls', 'block_public_policy', 'ignore_public_acls', 'restrict_public_buckets']
                .exists(key, a[?key].orValue(false) != true) :
          r.type == 'aws_s3_bucket_acl' ? a.?acl.orValue('public-read') in variables.publicAcls :
          r.type == 'azurerm_storage_account' ? a.?allow_nested_items_to_be_public.orValue(true) == true :
          r.type == 'azurerm_storage_container' ? a.?container_access_type.orValue('blob') in ['blob', 'container'] :
          r.type in ['google_storage_bucket_acl', 'google_storage_object_acl']
            && a.?predefined_acl.orValue('publicRead') in variables.publicAcls))
    # A bucket's own acl, grant and policy also mirror other resources, so it answers only for the ones it changes.
    - name: inline
      expression: >-
        variables.written.filter(r, r.type == 'aws_s3_bucket').map(r, {'address': dyn(r.address), 'own': dyn(
          ['acl', 'grant', 'policy'].filter(key, r.change.after[?key].orValue(dyn(null)) != null
            && ('create' in r.change.actions || r.change.after[key] != r.change.before[key]))), 'after': dyn(r.change.after)})
    - name: grants
      expression: >-
        variables.inline.filter(b, 'acl' in b.own && b.after.acl in variables.publicAcls
          || 'grant' in b.own && b.after.grant.exists(g, g.?uri.orValue(dyn(null)) != null && g.uri.matches(variables.publicGrantee)))
          .map(b, b.address)
    - name: grantees
      expression: >-
        variables.kept.filter(r, cel.bind(a, r.change.after, (
          r.type == 'aws_s3_bucket_acl' && a.?acl.orValue(dyn('')) in [dyn(null), dyn('')]
            ? a.?access_control_policy.orValue([]).map(p, p.?grant.orValue([])).flatten()
                .map(g, g.?grantee.orValue([])).flatten().map(g, g.?uri.orValue(dyn('AllUsers'))) :
          r.type.startsWith('google_storage_') && r.type.matches('_(iam_(member|binding|policy)|acl|access_control)$')
            ? ['member', 'members', 'policy_data', 'entity', 'role_entity', 'default_acl']
                .map(key, a[?key].orValue(dyn(null))).flatten() : []
          ).exists(who, who != null && (who.matches(variables.publicGrantee) || who in variables.publicAcls))))
    - name: policies
      expression: variables.kept.filter(r, r.type == 'aws_s3_bucket_policy')
    - name: holders
      expression: >-
        variables.kept.filter(r, r.type in ['aws_s3_bucket_policy', 'aws_s3_bucket']
          || r.type.startsWith('google_storage_') && r.type.matches('_iam_(binding|policy)$'))
    - name: judged
      expression: >-
        ['policy', 'acl', 'policy_data', 'members', 'statement', 'source_policy_documents', 'override_policy_documents']
    - name: sources
      expression: >-
        object.?resource_changes.orValue([]).filter(r, r.mode == 'data' && r.change.after != null
          && r.type in ['aws_iam_policy_document', 'google_iam_policy'])
    # Each id is an argument's address in the configuration, which has no indexes.
    - name: unknown
      expression: >-
        (variables.holders + variables.sources).map(r, variables.judged.filter(key,
          cel.bind(u, r.change.?after_unknown[?key].orValue(dyn(false)), u == true || key.endsWith('_documents') && u != false && true in u)).map(key, {
          'address': dyn(r.address), 'type': dyn(r.type), 'key': dyn(key),
          'id': dyn(r.address.findAll(r'\["(?:[^"\\]|\\.)*"\]|\[\d+\]|[^\[]+').filter(part, !part.startsWith('[')).join('')
            + '.' + key)})).flatten()
    # Only the configuration says where an unknown value comes from. CEL cannot recurse, so it is walked level by level.
    - name: level0
      expression: "[{'path': dyn(''), 'call': dyn({'module': object.?configuration.?root_module.orValue({})})}]"
    - name: level1
      expression: >-
        variables.level0.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: level2
      expression: >-
        variables.level1.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: level3
      expression: >-
        variables.level2.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: level4
      expression: >-
        variables.level3.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: level5
      expression: >-
        variables.level4.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: level6
      expression: >-
        variables.level5.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: level7
      expression: >-
        variables.level6.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: level8
      expression: >-
        variables.level7.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: arguments
      expression: >-
        (variables.level0 + variables.level1 + variables.level2 + variables.level3 + variables.level4
         + variables.level5 + variables.level6 + variables.level7 + variables.level8)
          .map(m, m.call.?module.?resources.orValue([]).filter(c, c.address.matches('aws_s3_bucket|_iam_')).map(c,
            variables.judged.filter(key, c.?expressions[?key].hasValue()).map(key, {
              'id': dyn(m.path + c.address + '.' + key),
              'references': dyn([c.expressions[key]].flatten().map(e, e.?policy.orValue(e).?references.orValue([])).flatten()
                .filter(ref, !(ref in ['count.index', 'each.key'] || m.path == '' && ref.startsWith('var.'))))})))
          .flatten(2).filter(a, size(a.references) > 0)
    - name: given
      expression: variables.arguments.map(a, a.id)
    - name: built
      expression: >-
        variables.arguments.filter(a, a.references.all(ref, ref.matches(r'^data\.(aws_iam_policy_document|google_iam_policy)\.'))).map(a, a.id)
    # A bucket's own acl and policy are unknown when they are omitted, too.
    - name: pending
      expression: >-
        variables.unknown.filter(u, u.type == 'aws_s3_bucket' ? u.id in variables.given : u.type != 'aws_iam_policy_document')
    # A document that waits for an ARN still shows its statements, if a data source builds it.
    - name: deferred
      expression: >-
        !variables.pending.exists(u, u.key == 'policy') ? [] : variables.sources.filter(r, r.type == 'aws_iam_policy_document')
    - name: hidden
      expression: >-
        (variables.pending + variables.unknown.filter(u, u.type == 'aws_iam_policy_document' && size(variables.deferred) > 0))
          .filter(u, !(u.id in variables.built)).map(u, u.address)
    - name: documents
      expression: >-
        (variables.policies.filter(r, has(r.change.after.policy)).map(r, [dyn(r.address), dyn(r.change.after.policy)])
         + variables.inline.filter(b, 'policy' in b.own).map(b, [dyn(b.address), dyn(b.after.policy)])
         + variables.deferred.map(r, ['source_policy_documents', 'override_policy_documents']
             .map(key, r.change.after[?key].orValue(dyn(null))).flatten().map(d, [dyn(r.address), dyn(d)])).flatten())
          .filter(d, d[1] != null && d[1].trim().startsWith('{') && d[1].trim().substring(1).findAll(variables.statement).exists(s,
            s.matches(r'"Effect"\s*:\s*"Allow"') && s.matches(variables.everyone)
            && (!s.matches(variables.narrowed) || s.matches(r'"(0\.0\.0\.0|::)/0"'))))
          .map(d, d[0])
    # A plan omits an unknown list, and shows an unknown action as null. Both count as "*".
    - name: statements
      expression: >-
        variables.deferred.filter(r, r.change.after.?statement.orValue([]).exists(s,
          s.?effect.orValue(dyn(null)) != 'Deny'
          && (s.?actions.orValue(dyn(null)) == null || s.actions.exists(a, dyn(a) == null || a.matches(r'(?i)^(s3:|\*$)')))
          && (size(s.?not_principals.orValue([{}])) > 0
            || s.?principals.orValue([{}]).exists(p, '*' in p.?identifiers.orValue(['*'])))
          && !s.?condition.orValue([]).exists(c,
               ('"' + c.?test.orValue('') + '":{"' + c.?variable.orValue('') + '":"x').matches(variables.narrowed)
               && !c[?'values'].orValue([]).exists(v, v in ['*', '0.0.0.0/0', '::/0']))))
    - name: bindings
      expression: >-
        !variables.pending.exists(u, u.key == 'policy_data') ? [] :
        variables.sources.filter(r, r.type == 'google_iam_policy' && r.change.after.?binding.orValue([{}])
          .exists(b, b.?members.orValue(['allUsers']).exists(who, dyn(who) != null && who.matches(variables.publicGrantee))))
    # Sorted, so that a resource that is public in two ways is named once.
    - name: found
      expression: >-
        ((variables.switches + variables.grantees + variables.statements + variables.bindings).map(r, string(r.address))
         + (variables.grants + variables.documents + variables.hidden).map(address, string(address))).sort()
    - name: offenders
      expression: >-
        lists.range(size(variables.found)).filter(i, i == 0 || variables.found[i] != variables.found[i - 1])
          .map(i, variables.found[i])
    # How many addresses the message names.
    - name: shown
      expression: "10"
  validations:
    - expression: size(variables.offenders) == 0
      messageExpression: >-
        'Buckets must not be public. Remove the public grant, and keep public access blocked. What is unknown until apply'
        + ' counts as public: in place of jsonencode, give the result of an aws_iam_policy_document or a google_iam_policy'
        + ' directly. Found '
        + string(size(variables.offenders)) + ': '
        + variables.offenders.sort().slice(0, math.least(size(variables.offenders), variables.shown)).join(', ')
        + (size(variables.offenders) > variables.shown ? ', ...' : '')
