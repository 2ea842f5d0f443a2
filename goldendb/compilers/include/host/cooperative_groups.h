#pragma once
namespace cooperative_groups {
using namespace ::goldendb::groups;
}
