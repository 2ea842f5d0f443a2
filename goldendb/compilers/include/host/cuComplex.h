#pragma once
using namespace goldendb_complex;
