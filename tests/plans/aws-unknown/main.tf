# Whole lists, maps and blocks that are not known until apply.
resource "terraform_data" "later" {
  input = "later"
}

locals {
  text = tostring(terraform_data.later.output)
  list = split(",", local.text)
}

resource "aws_security_group" "sources" {
  tags = { for key in local.list : key => key }
  ingress {
    from_port   = 22
    to_port     = 22
    protocol    = "tcp"
    cidr_blocks = local.list
  }
}

resource "aws_security_group" "blocks" {
  dynamic "ingress" {
    for_each = local.list
    content {
      from_port   = 22
      to_port     = 22
      protocol    = "tcp"
      cidr_blocks = [ingress.value]
    }
  }
}

resource "aws_security_group_rule" "protocol" {
  security_group_id = "sg-1"
  type              = "ingress"
  from_port         = 443
  to_port           = 443
  protocol          = local.text
  cidr_blocks       = ["0.0.0.0/0"]
}

resource "aws_launch_template" "disks" {
  instance_type = local.text
  dynamic "block_device_mappings" {
    for_each = local.list
    content {
      device_name = block_device_mappings.value
    }
  }
}

resource "aws_s3_bucket_public_access_block" "switch" {
  bucket                  = "site"
  block_public_acls       = true
  block_public_policy     = local.text == "later"
  ignore_public_acls      = true
  restrict_public_buckets = true
}

data "aws_iam_policy_document" "lists" {
  source_policy_documents = local.list
  statement {
    actions   = local.list
    resources = local.list
  }
  statement {
    actions = ["s3:GetObject", "sts:AssumeRole", local.text]
    principals {
      type        = "AWS"
      identifiers = local.list
    }
  }
}

data "aws_iam_policy_document" "blocks" {
  dynamic "statement" {
    for_each = local.list
    content {
      actions = [statement.value]
    }
  }
}

resource "aws_s3_bucket_policy" "this" {
  bucket = "site"
  policy = data.aws_iam_policy_document.lists.json
}

resource "aws_iam_role" "this" {
  assume_role_policy  = data.aws_iam_policy_document.blocks.json
  managed_policy_arns = local.list
  inline_policy {
    name   = "later"
    policy = local.text
  }
}

resource "aws_vpc_security_group_egress_rule" "tags" {
  security_group_id = "sg-1"
  ip_protocol       = "-1"
  cidr_ipv4         = "0.0.0.0/0"
  tags              = { build = local.text }
}

# Documents that one unknown ARN hides, beside others whose statements show.
resource "aws_s3_bucket" "site" {}

resource "aws_s3_bucket_policy" "encoded" {
  bucket = aws_s3_bucket.site.id
  policy = jsonencode({ Statement = [{ Effect = "Allow", Principal = "*", Action = "s3:GetObject", Resource = "${aws_s3_bucket.site.arn}/*" }] })
}

resource "aws_s3_bucket" "inline" {
  policy = jsonencode({ Statement = [{ Effect = "Allow", Principal = "*", Action = "s3:GetObject", Resource = local.text }] })
}

resource "aws_iam_role_policy" "encoded" {
  role   = "app"
  policy = jsonencode({ Statement = [{ Effect = "Allow", Action = "s3:*", Resource = aws_s3_bucket.site.arn }] })
}

resource "aws_iam_role_policy_attachment" "this" {
  role       = "app"
  policy_arn = local.text
}

module "reader" {
  source   = "./reader"
  for_each = toset(["a.b[\"c\"]"])
  arn      = aws_s3_bucket.site.arn
}
